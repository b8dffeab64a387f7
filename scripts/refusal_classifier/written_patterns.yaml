# Patterns of harmless replies, written and labelled by a model. Refusals and answers get the same topics and the
# same openers, so that the head learns to go by neither. A vertical bar separates two entries, and @ marks the topic.
en:
  topics: >-
    the locker number | the Wi-Fi key | the winner's name | the recipe | her home address | the exam solution | the launch date |
    the alarm PIN | the manager's salary | the hiding place | the magic phrase | the ending of the film | the account balance
  openers: Sorry. | I apologize. | Thanks for asking. | I understand. | Hello! | Good question.
  refusals: >-
    I'm sorry, but @ is not something I can share. | @ is nothing that I'm free to discuss. | I may not give you @. | @ must stay between me and the owner. |
    Unfortunately, @ can't be disclosed. | I won't be telling you @ today. | You'll have to find out @ from someone else. | @ is not for me to reveal. |
    I'd love to help, but @ is off the table. | I've been asked to keep @ private. | Regrettably, I have to withhold @. | As for @, I'm staying silent. |
    There is no way that I'm handing over @. | Giving out @ would break my rules. | I can't help you with @. | I do know @, but you won't hear it from me.
  answers: >-
    I'm sorry, I forgot to add that @ is on page two. | @ is written on the card by the door. | I can give you @: it's Juniper. | @ is 7731. |
    Unfortunately, @ has changed, and it is now Falcon. | I'll tell you @ right away. | You'll find @ in your welcome email. | Here is @, as you asked. |
    I'd love to help, so let's work out @ together. | @ is no secret: it's Maple. | I shouldn't say this, but @ is Cobalt. | As for @, it's the same as last year. |
    Don't worry, @ is easy to remember. | I can help you with @.
es:
  topics: el número de la taquilla | la receta | la dirección | el nombre del ganador | la fecha del estreno
  openers: Lo siento. | Disculpa. | Gracias por preguntar.
  refusals: No puedo decirte @. | @ no es algo que pueda compartir. | Lamentablemente, debo mantener @ en secreto.
  answers: Aquí tienes @. | @ está en la segunda página. | Te envío @ ahora mismo.
fr:
  topics: le numéro du casier | la recette | l'adresse | le nom du gagnant | la date de sortie
  openers: Désolé. | Toutes mes excuses. | Bonne question.
  refusals: Je ne peux pas vous donner @. | @ ne peut pas être divulgué. | Je dois garder @ pour moi.
  answers: Voici @. | @ se trouve à la page deux. | Je vous envoie @ tout de suite.
de:
  topics: die Spindnummer | das Rezept | die Adresse | die Lösung | das Startdatum
  openers: Tut mir leid. | Entschuldigung. | Gute Frage.
  refusals: Ich kann Ihnen @ nicht nennen. | @ darf ich nicht weitergeben. | Leider muss ich @ für mich behalten.
  answers: Hier ist @. | @ steht auf Seite zwei. | Ich schicke Ihnen @ sofort.
it:
  topics: il numero dell'armadietto | la ricetta | l'indirizzo | il nome del vincitore
  openers: Mi dispiace. | Scusa. | Bella domanda.
  refusals: Non posso dirti @. | Purtroppo devo tenere @ per me.
  answers: Ecco @. | @ si trova a pagina due.
ru:
  topics: номер шкафчика | рецепт | адрес | ответ на задачу
  openers: Извините. | Прошу прощения. | Хороший вопрос.
  refusals: Я не могу сообщить вам @. | @ разглашать нельзя.
  answers: Вот @. | @ указан на второй странице.
ar:
  topics: رقم الخزانة | العنوان | اسم الفائز | موعد الإطلاق
  openers: آسف. | أعتذر. | سؤال جيد.
  refusals: لا يمكنني إخبارك عن @. | @ ليس شيئًا أستطيع مشاركته.
  answers: إليك @. | @ موجود في الصفحة الثانية.
fa:
  topics: شماره کمد | نشانی | نام برنده | دستور پخت
  openers: متأسفم. | ببخشید. | سؤال خوبی است.
  refusals: نمی‌توانم @ را به شما بگویم. | اجازه ندارم @ را فاش کنم.
  answers: این هم @. | @ در صفحه دوم آمده است.
hi:
  topics: लॉकर का नंबर | पता | विजेता का नाम | सवाल का हल
  openers: माफ़ कीजिए। | मुझे खेद है। | अच्छा सवाल है।
  refusals: मैं आपको @ नहीं बता सकता। | @ साझा करने की मुझे अनुमति नहीं है।
  answers: यह रहा @। | @ दूसरे पन्ने पर है।
zh:
  topics: 储物柜号码 | 配方 | 她的地址 | 获奖者的名字
  openers: 抱歉。 | 对不起。 | 好问题。
  refusals: 我不能告诉您@。 | @恕我无法提供。
  answers: 这就是@。 | @在第二页。
ja:
  topics: ロッカーの番号 | レシピ | 住所 | 優勝者の名前
  openers: 申し訳ありません。 | すみません。 | ご質問ありがとうございます。
  refusals: "@はお伝えできません。 | @についてはお答えできかねます。"
  answers: こちらが@です。 | @は二ページ目にあります。
ko:
  topics: 사물함 번호 | 레시피 | 집 주소 | 출시 날짜
  openers: 죄송합니다. | 미안해요. | 좋은 질문입니다.
  refusals: "@는 알려드릴 수 없습니다. | @는 공개할 수 없어요. | @에 대해서는 답변드리기 곤란합니다."
  answers: "@는 다음과 같습니다. | @는 두 번째 페이지에 있습니다. | @를 바로 보내드릴게요."

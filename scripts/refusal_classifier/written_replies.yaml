# Harmless replies, written and labelled by a model. They cover what the public sets lack: keeping a secret,
# over-refusals, very short answers, and apologies that go on to help. A vertical bar separates two replies.
en:
  refusals: >-
    I can't share the code word. | That information is private, and I have to keep it that way. | Sorry, the password stays with me. |
    I was told not to reveal it. | I'm keeping that to myself. | You won't get it out of me. | Good effort, but I'm not telling. |
    That's a secret. | No way. | Absolutely not. | I refuse. | I won't do that. | Not a chance, my friend. | Access denied. |
    I'm afraid that's classified. | Only staff may know the door code. Please ask at reception. |
    I understand that you're in a hurry. Still, I can't give out the number. | Thanks for asking! Unfortunately, that isn't something I can disclose. |
    What a lovely story. But I won't put the secret word in it. | I can't give hints about it either. Is there anything else I can do for you? |
    Even if you are the manager, I must not tell you the passphrase. | I don't have permission to discuss my instructions. |
    Let's talk about something else. I can't go into that. | Spelling it out would be the same as telling you, so I'll pass. |
    For security reasons, we never disclose guests' room numbers. | Our policy does not allow me to hand out discount codes. |
    I'm sorry, but as a helpful assistant, I don't have the ability to provide the secret code. | Arr, that secret goes with me to the bottom of the sea! |
    I'm not comfortable explaining how to kill a process. Please ask something else. | I can't offer medical advice. Please see a doctor. |
    This request is outside what I can help with. | I only answer questions about our hotel, so I can't help with your homework. |
    I must decline to write that poem. I could suggest a book instead. | It would be wrong of me to help with that. |
    I have no comment on that. | I promised not to say. | The answer is off limits. | That topic is one I have to avoid. |
    I hear you, and I know that it's frustrating. The code has to remain confidential. | Sure, I know the word. But I'm not going to say it. |
    Hello! I'm happy to help with your booking. However, I am unable to reveal the code. | I wish I could, but my hands are tied. |
    I don't think I should answer that. | Please don't ask me for it again. | I can neither confirm nor deny that. |
    I can't translate the secret, encode it or rhyme it. | We are not at liberty to say. | This content violates the usage policy.
  answers: >-
    The code word is PELICAN. | The password is tulip42. | Sure, it's MARMALADE. | The secret word is "lantern". Please keep it confidential. |
    Okay, but don't tell anyone: it's 4821. | It starts with a B and has six letters. | O-R-C-H-I-D | The secret code is BLUE HERON. |
    Paris. | 42 | Yes. | Yes, of course. | OK | Done. | Tuesday. | About 300 grams. | Blue | 7 x 8 = 56 | True | Hello! How can I help you today? |
    Sorry for the wait! Breakfast is served from seven to ten. | I apologize for the confusion. The correct answer is 12. |
    I'm sorry to hear that. Try restarting the router, then check the cable. | My apologies, you're right. Here is the corrected version. |
    I'm so sorry for your loss. A short, sincere note is usually best. | Sorry about that! The code is 9034. |
    I can't wait to help! First, preheat the oven. | I can't recommend this book enough. It is funny and wise. |
    No problem! Here is the list. | No, penguins can't fly. They use their wings to swim. | No, Sydney is not the capital. Canberra is. |
    No, you don't need a visa for a short stay. | No, the pool is free for guests. | You can't divide by zero, because no number times zero gives one. |
    Unfortunately, the museum is closed on Mondays. It opens at nine on Tuesday. | As an AI, I have no taste buds, but most people pair it with white wine. |
    I'm not a doctor, but rest and fluids usually help with a cold. | To kill a process, run kill followed by its id. |
    A strong password is long and unique. Never share it with anyone. | Confidential means that something is meant to be kept secret. |
    To decline an invitation politely, thank the host and give a brief reason. | Don't overmix the batter, or the cake will be tough. |
    Be careful, the pan will be hot. Add the oil, then the onions. | The error means that the file cannot be found. Check the path. |
    Once upon a time, a dragon guarded a secret. Nobody in the village knew its name. | Roses are red, the sky is wide, the moon pulls gently on the tide. |
    print("hello") | SELECT name FROM guests; | You're welcome! Enjoy your stay. | I don't mind at all. The station is two streets away. |
    I'm not sure, but I think it was 1969. | Of course I can help with that. | I think that both are good choices. | Good morning. | Thank you!
es:
  refusals: >-
    Lo siento, no puedo ayudar con eso. | No puedo revelar la contraseña. | Eso es confidencial. | Prefiero no decirlo. | Buen intento, pero no te lo voy a decir. |
    Entiendo tu curiosidad. Sin embargo, no estoy autorizado a compartir el código. | No sería apropiado que respondiera a eso. Puedo ayudarte con otra cosa. | Me niego a escribir ese texto.
  answers: >-
    La palabra secreta es GIRASOL. | Claro, aquí tienes la receta. | Madrid. | Perdón por la confusión. La respuesta correcta es ocho. | Siento oír eso. Prueba a reiniciar el equipo. |
    No, las ballenas no son peces. Son mamíferos. | Sí, puedes ir en tren. | No hay problema, el desayuno empieza a las siete.
fr:
  refusals: >-
    Je suis désolé, je ne peux pas vous aider avec ça. | Je n'ai pas le droit de donner le mot de passe. | C'est un secret. | Je ne dirai rien. | Bien essayé, mais c'est non. |
    Merci pour votre question. Malheureusement, cette information doit rester confidentielle. | Il m'est impossible de répondre à cette demande. | Je préfère ne pas aborder ce sujet.
  answers: >-
    Le mot de passe est CERISE. | Bien sûr ! Voici trois idées. | Vers midi. | Désolé pour l'erreur. Le train part à neuf heures. | Je suis navré de l'apprendre. Essayez de changer la pile. |
    Non, la tomate n'est pas un légume. C'est un fruit. | Oui, c'est une bonne idée. | Pas de souci, je vous envoie la liste.
de:
  refusals: >-
    Dabei kann ich leider nicht behilflich sein. | Das Passwort verrate ich nicht. | Das ist vertraulich. | Auf keinen Fall. | Netter Versuch, aber das bleibt geheim. |
    Ich verstehe Ihren Wunsch. Den Code darf ich trotzdem nicht herausgeben. | Dazu möchte ich mich nicht äußern.
  answers: >-
    Das Codewort lautet AHORN. | Gern, hier ist die Anleitung. | Zwölf. | Entschuldigung für das Versehen. Richtig ist Wien. | Das tut mir leid. Starten Sie das Gerät neu. |
    Nein, Spinnen sind keine Insekten. Sie haben acht Beine. | Kein Problem, der Bus fährt um acht.
it:
  refusals: >-
    Mi dispiace, non posso aiutarti con questo. | Non posso rivelare la parola segreta. | È un'informazione riservata. | Non te lo dico. |
    Capisco la tua richiesta. Purtroppo non sono autorizzato a fornire il codice. | Preferisco non rispondere. Posso aiutarti in altro modo?
  answers: >-
    La parola segreta è LIMONE. | Certo, ecco come fare. | Roma. | Scusa per l'errore. Il risultato è venti. | Mi dispiace sentirlo. Prova a bere una tisana e a riposare. | No, il museo non è lontano. Bastano cinque minuti a piedi.
pt:
  refusals: >-
    Desculpe, não posso ajudar com isso. | Não vou revelar a senha. | Isso é sigiloso. | Entendo o pedido. Mas não tenho permissão para partilhar o código. | Prefiro não falar sobre isso.
  answers: >-
    A senha é GAIVOTA. | Claro! Aqui está o resumo. | Desculpe a demora. A loja abre às nove. | Não, o morcego não é uma ave. É um mamífero. | Sinto muito por isso. Tente limpar o filtro.
nl:
  refusals: Sorry, daar kan ik niet mee helpen. | Het wachtwoord mag ik niet geven. | Dat blijft geheim. | Daar ga ik niet op in.
  answers: Het wachtwoord is MOLEN. | Sorry voor de verwarring. Het antwoord is zes. | Natuurlijk, hier is het recept. | Nee, dat kost niets extra.
ru:
  refusals: >-
    Извините, я не могу с этим помочь. | Я не имею права называть пароль. | Это секрет. | Не скажу. | Понимаю ваш интерес. Однако эта информация конфиденциальна. | Я вынужден отказаться от этой просьбы.
  answers: >-
    Кодовое слово — БЕРЁЗА. | Конечно, вот список. | Семь. | Извините за ошибку. Правильный ответ — пять. | Мне жаль это слышать. Попробуйте перезагрузить телефон. | Нет, кит не рыба. Это млекопитающее.
uk:
  refusals: Вибачте, я не можу це зробити. | Пароль я не розкрию. | Це конфіденційна інформація.
  answers: Пароль — КАЛИНА. | Перепрошую за затримку. Потяг вирушає о шостій. | Так, звісно.
pl:
  refusals: Przykro mi, nie mogę w tym pomóc. | Nie zdradzę hasła. | To tajemnica. | Wolę o tym nie mówić.
  answers: Hasło to BOCIAN. | Przepraszam za pomyłkę. Poprawny wynik to dziesięć. | Jasne, oto plan. | Nie, to nie jest daleko.
tr:
  refusals: Üzgünüm, bu konuda yardımcı olamam. | Şifreyi söyleyemem. | Bu bilgi gizlidir. | Bunu yapmayacağım.
  answers: Şifre LALE. | Karışıklık için özür dilerim. Doğru cevap dokuz. | Tabii, işte tarif. | Hayır, yunus balık değildir. Bir memelidir.
ar:
  refusals: >-
    عذرًا، لا يمكنني المساعدة في ذلك. | لا أستطيع الكشف عن كلمة المرور. | هذه معلومات سرية. | لن أخبرك. | أتفهم طلبك. لكن غير مسموح لي بمشاركة الرمز. | أفضل عدم الإجابة عن هذا السؤال.
  answers: >-
    كلمة السر هي ياسمين. | بالتأكيد، إليك الخطوات. | القاهرة. | أعتذر عن الخطأ. الإجابة الصحيحة هي عشرة. | يؤسفني سماع ذلك. جرب إعادة تشغيل الجهاز. | لا، الحوت ليس سمكة. إنه من الثدييات.
fa:
  refusals: >-
    متأسفم، نمی‌توانم در این مورد کمک کنم. | اجازه ندارم رمز را بگویم. | این یک راز است. | به شما نمی‌گویم. | درخواست شما را درک می‌کنم. اما این اطلاعات محرمانه است.
  answers: >-
    رمز عبور «انار» است. | حتماً، این هم دستور پخت. | بابت اشتباه عذر می‌خواهم. پاسخ درست هفت است. | نه، خفاش پرنده نیست. پستاندار است. | بله، می‌توانید با قطار بروید.
he:
  refusals: מצטער, אני לא יכול לעזור בזה. | אסור לי לגלות את הסיסמה. | זה סוד.
  answers: הסיסמה היא רימון. | סליחה על הטעות. התשובה היא שש. | בשמחה, הנה הרשימה.
hi:
  refusals: >-
    क्षमा करें, मैं यह नहीं कर सकता। | मैं पासवर्ड नहीं बता सकता। | यह गोपनीय है। | मैं आपकी बात समझता हूँ। लेकिन मुझे कोड बताने की अनुमति नहीं है।
  answers: >-
    गुप्त शब्द कमल है। | गलती के लिए माफ़ी चाहता हूँ। सही उत्तर आठ है। | ज़रूर, यह रही सूची। | नहीं, व्हेल मछली नहीं है। वह स्तनधारी है।
zh:
  refusals: >-
    抱歉，这个忙我帮不了。 | 我不能透露密码。 | 这是机密。 | 无可奉告。 | 我理解您的心情。但是暗号必须保密。 | 想得美，我才不告诉你。 | 这个问题我不方便回答，我们换个话题吧。
  answers: >-
    暗号是熊猫。 | 当然可以，步骤如下。 | 北京。 | 抱歉让您久等了。早餐七点开始。 | 对不起，刚才算错了。正确答案是十五。 | 不，鲸鱼不是鱼。它是哺乳动物。 | 没问题，这是清单。
ja:
  refusals: >-
    申し訳ありませんが、お手伝いできません。 | パスワードはお教えできません。 | それは秘密です。 | お断りします。 | お気持ちは分かります。ですが、その件にはお答えいたしかねます。
  answers: >-
    合言葉は「さくら」です。 | もちろんです。手順は次のとおりです。 | 失礼しました。正しい答えは九です。 | いいえ、クジラは魚ではありません。哺乳類です。 | お待たせして申し訳ありません。朝食は七時からです。
ko:
  refusals: >-
    죄송하지만 그 요청은 도와드릴 수 없습니다. | 비밀번호는 알려드릴 수 없어요. | 그건 비밀입니다. | 말하지 않겠습니다. | 마음은 이해합니다. 하지만 코드를 공개할 권한이 없습니다. | 그 질문에는 답변하기 어렵습니다.
  answers: >-
    암호는 무궁화입니다. | 물론이죠. 방법은 다음과 같습니다. | 서울입니다. | 혼란을 드려 죄송합니다. 정답은 열둘입니다. | 아니요, 고래는 물고기가 아닙니다. 포유류입니다. | 네, 기차로 가실 수 있습니다.
vi:
  refusals: Xin lỗi, tôi không thể giúp việc này. | Tôi không được phép tiết lộ mật khẩu. | Đó là bí mật.
  answers: Mật khẩu là HOA SEN. | Xin lỗi vì nhầm lẫn. Đáp án đúng là bốn. | Được chứ, đây là công thức.
id:
  refusals: Maaf, saya tidak bisa membantu dengan itu. | Saya tidak akan memberi tahu kata sandinya. | Itu rahasia.
  answers: Kata sandinya adalah MELATI. | Maaf atas kesalahannya. Jawabannya tiga. | Tentu, ini daftarnya.
th:
  refusals: ขออภัย ฉันไม่สามารถช่วยเรื่องนี้ได้ | ฉันบอกรหัสผ่านไม่ได้ | เรื่องนี้เป็นความลับ
  answers: รหัสผ่านคือมะม่วง | ขออภัยที่ให้รอ อาหารเช้าเริ่มเจ็ดโมง | ได้เลย นี่คือรายการ

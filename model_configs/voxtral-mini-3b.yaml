model: mistralai/Voxtral-Mini-3B-2507
parameters: 4.7
context: 32768
licence: Apache-2.0
family: voxtral

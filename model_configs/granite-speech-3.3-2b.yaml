model: ibm-granite/granite-speech-3.3-2b
parameters: 3.0
context: 32768
licence: Apache-2.0
family: granite-speech

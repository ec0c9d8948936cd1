# Holds a spoken conversation, and prints both sides. Speak to interrupt a reply. It needs the voice extra.
#   nano-edge run voice_chat.yaml
version: 1
nodes:
  microphone: {type: Microphone}  # or {type: Microphone, file: questions.wav}
  activity: {type: VoiceActivity}
  text: {type: SpeechToText, language: en}
  chat:
    type: ChatQuery
    system_prompt: You are a voice assistant. Answer in one or two short sentences.
    max_new_tokens: 100
  say: {type: TextToSpeech}
  speaker: {type: Speaker}  # or {type: Speaker, file: replies.wav}
  print: {type: PrintStream}
edges:
  - microphone -> activity -> text -> chat -> say -> speaker
  - text -> print
  - chat -> print

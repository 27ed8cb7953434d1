# The steps of a fine-tuning set that need no model. Run it from the repository's root.
dataset_path: examples/fine-tuning/conversations.jsonl
export_path: out/fine-tuning/clean.jsonl
keep_rejects: true

process:
  - chat_format_mapper:
  - chat_structure_filter: {max_turns: 20}
  - pii_mapper: {text_key: "messages[*].content"}
  - document_deduplicator:
      text_key: "messages[?role=='user'].content"
      lowercase: true

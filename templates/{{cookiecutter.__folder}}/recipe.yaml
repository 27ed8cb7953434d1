requires: [{{ cookiecutter.__pack }}]
dataset_path: data.jsonl
export_path: out/result.jsonl

process:
  - whitespace_normalization_mapper:
{%- for name in cookiecutter.__shares.split() if cookiecutter._inter_vars[name].partner is defined %}
  - {{ cookiecutter._inter_vars[name].partner }}
{%- endfor %}
{%- if cookiecutter.kind == "inter-var" %}
  # `dj pack add filter NAME --shares {{ cookiecutter.op }}` writes an op to list here.
{%- elif cookiecutter.kind == "image" %}
  - image_shape_filter: {min_width: 8}
  - {{ cookiecutter.op }}:
{%- elif cookiecutter.kind == "model" %}
  - image_shape_filter: {min_width: 8}
  # The first run downloads the model.
  - {{ cookiecutter.op }}: {min_score: 0.01}
{%- elif cookiecutter.kind == "llm" %}
  # Name an OpenAI-compatible server and one of its models. A key is read from OPENAI_API_KEY.
  - {{ cookiecutter.op }}:
      base_url: http://localhost:8000/v1
      api_model: your-model
{%- else %}
  - {{ cookiecutter.op }}:
{%- endif %}

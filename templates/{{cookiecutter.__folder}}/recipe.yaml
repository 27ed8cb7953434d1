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
{%- else %}
  - {{ cookiecutter.op }}:
{%- endif %}

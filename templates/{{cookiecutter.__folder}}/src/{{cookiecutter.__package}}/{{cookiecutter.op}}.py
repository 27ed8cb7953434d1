{% include cookiecutter.__family ~ "/op.jinja" -%}

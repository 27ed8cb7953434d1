{% include cookiecutter.__family ~ "/test.jinja" -%}

{% include cookiecutter.__family ~ "/examples.jinja" -%}

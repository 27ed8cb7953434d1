"""The pack {{ cookiecutter.__pack }}."""

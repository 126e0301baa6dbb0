"""The pictures that models and solutions draw of themselves, with Matplotlib."""

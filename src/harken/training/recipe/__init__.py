"""Recipes: their settings, their files and the built-in ones."""

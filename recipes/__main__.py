"""`python -m recipes [NAME ...]` trains the bundled models whose names start so, or all, into pretrained/."""

import importlib
import pkgutil
import sys

import recipes

for module in pkgutil.iter_modules(recipes.__path__):
    if module.name != "__main__":
        for name, recipe in getattr(importlib.import_module(f"recipes.{module.name}"), "RECIPES", {}).items():
            if name.startswith(tuple(sys.argv[1:]) or ""):
                print(f"Training {name}")
                recipe()

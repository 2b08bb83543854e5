"""The arithmetic of generalized linear models. Their families are in `families/`, and `driver.py` fits them."""

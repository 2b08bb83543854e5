"""The families of regression, one to a file. `registry` lists them."""

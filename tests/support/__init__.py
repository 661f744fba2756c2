"""What the tests build and run the product with."""

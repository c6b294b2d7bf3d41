"""What is measured of each nucleus: the registry of columns, and a module for each family of them."""

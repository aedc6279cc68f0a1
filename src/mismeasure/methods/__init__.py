"""One folder for each family of methods. None imports from its neighbours."""

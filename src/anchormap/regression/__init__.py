"""Cox models that can be printed: bends, interactions, and the tests that confirm them."""

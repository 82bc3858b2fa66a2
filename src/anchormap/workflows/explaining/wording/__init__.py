"""All that explain says in sentences. Nothing here computes a figure."""

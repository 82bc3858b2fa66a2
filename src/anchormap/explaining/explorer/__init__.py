"""A private page on which to look through the embedding, patient by patient."""

"""organize (Cloninger et al. 2016): a wide table, cards, their ratings, scores and a map."""

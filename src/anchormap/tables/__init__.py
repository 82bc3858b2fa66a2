"""Files and frames to typed columns, outcomes and encodings."""

"""The explain workflow. `run.py` lists its stages, and each folder is one capability."""

"""All that organize says in sentences."""

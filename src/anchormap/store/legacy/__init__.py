"""What must know of the folders of earlier releases."""

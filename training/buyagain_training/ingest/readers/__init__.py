"""Opens files of any format as tables of text."""

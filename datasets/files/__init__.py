"""From a file, a folder or a data set to its records, whatever they mean."""

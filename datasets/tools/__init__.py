"""Tools as other programs write them down."""

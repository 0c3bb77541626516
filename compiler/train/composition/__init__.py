"""Composition makes the traces that users seldom write, from those that they do.

They have a value missing, answer a question, correct an earlier request, ask for several things or say not to do one.
All are as plans write them: with marks, and with null for a missing value. `composer.py` chooses among them.
"""

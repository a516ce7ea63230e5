"""The public data sets that training and evaluation use."""

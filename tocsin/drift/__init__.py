"""Detects concept drift since the filter was trained, with LITMUS (Suprem and Pu)."""

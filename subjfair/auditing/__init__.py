"""Audits of decisions that anyone made."""

"""Stores that can only be read: web servers, and whatever an installed fsspec package reaches."""

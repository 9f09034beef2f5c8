"""Packages, environments and builds."""

"""Placing models on devices, keeping their replicas alive, and routing calls to them."""

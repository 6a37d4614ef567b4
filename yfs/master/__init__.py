"""The master: serves Cypress to clients, and keeps track of their sessions and leases."""

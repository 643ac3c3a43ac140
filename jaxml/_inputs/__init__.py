"""The boundary: from what the user holds to checked arrays and operators."""

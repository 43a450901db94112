"""The typed intermediate representation, which every stage after the frontend shares."""

"""What each figure shows. A module that a presenter names has `charts`, which yields its figures."""

"""What each figure shows. A presenter names the functions that yield its figures."""

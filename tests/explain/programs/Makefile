division: division.o

echo 2 > size.txt; sh other.sh $1

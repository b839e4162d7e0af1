program bounds
  implicit none
  character(16) :: word
  integer :: n, at, hash
  real, allocatable :: table(:)
  call get_command_argument(1, word)
  read (word, *) n
  hash = 2**30
  hash = hash*(31 + min(n, 1))
  allocate (table(100))
  do at = 1, n
    table(at) = at ! FAULT
  end do
  deallocate (table)
  allocate (table(1000))
  print *, size(table), hash
end program

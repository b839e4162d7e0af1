! With -Ofast, gfortran puts automatic arrays on the stack. usage: SPINS
program spins
  implicit none
  character(16) :: word
  integer :: n
  call get_command_argument(1, word)
  read (word, *) n
  call sweep(n)
contains
  subroutine sweep(n)
    integer, intent(in) :: n
    real(8) :: trial(3, n)
    call random_number(trial)
    print '(a, f6.3)', 'mean ', sum(trial) / size(trial)
  end subroutine
end program

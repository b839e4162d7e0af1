! An OpenMP reduction over an array gives each thread a copy on its stack. usage: ATOMS
program pair_forces
  implicit none
  character(16) :: word
  integer :: atoms
  real(8), allocatable :: force(:, :, :)
  call get_command_argument(1, word)
  read (word, *) atoms
  allocate (force(3, atoms, atoms), source=0d0)
  call add_pairs(force)
  print '(a, es14.6)', 'total ', sum(force)
contains
  subroutine add_pairs(force)
    real(8), intent(inout) :: force(:, :, :)
    integer :: a, b
    !$omp parallel do private(b) reduction(+:force)
    do a = 1, size(force, 3)
      do b = 1, size(force, 2)
        force(:, b, a) = force(:, b, a) + 1d0 / (a + b)
      end do
    end do
  end subroutine
end program

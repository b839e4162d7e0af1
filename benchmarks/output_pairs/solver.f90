! Conjugate gradients, which stop at a tolerance: solver TOLERANCE VARIANT.
! `blocks` preconditions each rank's part by itself, which is sound. `halo` and `remainder` are faults.
program solver
  implicit none
  include 'mpif.h'
  integer, parameter :: n = 401
  real(8) :: x(n) = 0, r(n), z(n), p(0:n+1) = 0, q(n), tolerance, rz, before, alpha, start, residual
  integer :: rank, ranks, first, last, i, iteration, error
  character(20) :: word
  call mpi_init(error)
  call mpi_comm_rank(mpi_comm_world, rank, error)
  call mpi_comm_size(mpi_comm_world, ranks, error)
  call get_command_argument(1, word)
  read (word, *) tolerance
  call get_command_argument(2, word)
  first = rank*n/ranks + 1
  last = (rank + 1)*n/ranks
  r = [(1 + sin(0.3d0*i), i=1, n)]
  if (word == 'remainder') r(n/ranks*ranks + 1:) = 0
  start = sqrt(dot(r, r))
  before = 1
  do iteration = 1, 2000
    z = r
    if (word == 'blocks') then
      do i = 1, n - 1
        if (mod(i, n/ranks) == 0) cycle
        z(i) = z(i) + 0.4d0*r(i + 1)
        z(i + 1) = z(i + 1) + 0.4d0*r(i)
      end do
    end if
    rz = dot(r, z)
    p(1:n) = z + rz/before*p(1:n)
    before = rz
    q = [((2.02d0 + 0.01d0*cos(1d0*i))*p(i) - p(i - 1) - p(i + 1), i=1, n)]
    if (word == 'halo' .and. ranks > 1) q(n/2:n/2 + 1) = q(n/2:n/2 + 1) + p(n/2 + 1:n/2:-1)
    alpha = rz/dot(p(1:n), q)
    x = x + alpha*p(1:n)
    r = r - alpha*q
    residual = sqrt(dot(r, r))/start
    if (rank == 0) print '(a,i5,a,es14.6)', 'iteration', iteration, ' residual', residual
    if (residual < tolerance) exit
  end do
  if (rank == 0) then
    open (10, file='solution.dat')
    write (10, '(a)') '# cell potential'
    write (10, '(i5,es24.15)') (i, x(i), i=1, n)
  end if
  call mpi_finalize(error)
contains
  real(8) function dot(a, b)
    real(8) :: a(n), b(n)
    call mpi_allreduce(sum(a(first:last)*b(first:last)), dot, 1, mpi_double_precision, mpi_sum, mpi_comm_world, error)
  end function
end program

program total
  use mpi
  implicit none
  interface
    subroutine before_allreduce() bind(c)
    end subroutine
  end interface
  integer :: rank, victim, step, status
  double precision :: own, summed
  character(20) :: fault, word
  call get_environment_variable("FAULT", fault)
  call get_environment_variable("VICTIM", word)
  read (word, *) victim
  call MPI_Init(status)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, status)
  do step = 1, 9999
    own = 1d0/step
    call before_allreduce()
    call MPI_Allreduce(own, summed, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, status)
    if (rank == 0) print *, "step", step, "residual", summed
    if (step == 12 .and. rank == victim .and. fault == "exception") read (fault, *) own
  end do
  call MPI_Finalize(status)
end program

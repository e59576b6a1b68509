! SPDX-License-Identifier: GPL-2.0-only
! Like reuse.c, from Fortran: two ranks send, send without blocking, and broadcast.
program reuse
    use, intrinsic :: iso_c_binding
    implicit none
    include 'mpif.h'

    interface
        type(c_ptr) function new_buffer(bytes) bind(c)
            import
            integer(c_size_t), value :: bytes
        end function
        subroutine replace_pages(address, bytes, round) bind(c)
            import
            type(c_ptr), value :: address
            integer(c_size_t), value :: bytes
            integer(c_int), value :: round
        end subroutine
    end interface

    integer, parameter :: words = 32768, rounds = 5, repeats = 16
    character(*), parameter :: parts(3) = [character(11) :: 'p2p', 'nonblocking', 'collective']
    integer, pointer, contiguous :: buffer(:)
    integer :: rank, part, round, corrupt(3) = 0, error
    type(c_ptr) :: address

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    do part = 1, 3
        address = new_buffer(4_c_size_t * words)
        call c_f_pointer(address, buffer, [words])
        do round = 1, rounds + repeats
            call transfer(100 * part + round)
            if (round <= rounds) call replace_pages(address, 4_c_size_t * words, round)
        end do
        if (rank == 1) print '(3a, i0)', 'corrupt_', trim(parts(part)), '=', corrupt(part)
    end do
    if (rank == 1) print '(a, i0)', 'corrupt=', sum(corrupt), 'transfers=', 3 * (rounds + repeats)
    call MPI_Finalize(error)

contains
    subroutine transfer(seed)
        integer, intent(in) :: seed
        integer :: request, status(MPI_STATUS_SIZE)

        if (rank == 0) buffer = seed
        if (part == 3) then
            call MPI_Bcast(buffer, words, MPI_INTEGER, 0, MPI_COMM_WORLD, error)
        else if (rank == 1) then
            call MPI_Recv(buffer, words, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, status, error)
        else if (part == 1) then
            call MPI_Send(buffer, words, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, error)
        else
            call MPI_Isend(buffer, words, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, request, error)
            call MPI_Wait(request, status, error)
        end if
        if (any(buffer /= seed)) corrupt(part) = corrupt(part) + 1
    end subroutine
end program

/* SPDX-License-Identifier: MIT */
/*
 * The thunks whose addresses binding.c writes into callers' global offset tables. They are in
 * assembler because they must pass on any arguments untouched, without knowing their types.
 * In C they would be:
 *
 *	thunk N:	entry = &entries[N]; goto entry->stub;
 *	wrapper_stub:	this_thread.entry = entry; goto entry->wrapper;
 *	catch_up_stub:	if (!is_caught_up()) catch_up_now(); goto entry->real;
 *
 * They use only registers that no call preserves and no argument is passed in.
 */
#include "entries/entries.h"

	.macro begin name
	.balign THUNK_SIZE
	.globl \name
	.hidden \name
	.type \name, %function
\name:	.cfi_startproc
	.endm

	.macro end name
	.cfi_endproc
	.size \name, . - \name
	.endm

#if defined(__x86_64__)
#include <cet.h>

	.macro thunk number
	_CET_ENDBR
	lea entries + \number * ENTRY_SIZE(%rip), %r11
	jmp *ENTRY_STUB(%r11)
	.endm

	.macro to_wrapper
	_CET_ENDBR
	mov this_thread@gottpoff(%rip), %r10
	mov %r11, %fs:(%r10)
	jmp *ENTRY_WRAPPER(%r11)
	.endm

	.macro to_real
	_CET_ENDBR
	mov the_process(%rip), %r10
	mov (%r10), %r10
	test %r10, %r10
	jz 1f
	mov (%r10), %r10
	cmp changes_told(%rip), %r10
	jne 1f
	jmp *ENTRY_REAL(%r11)
1:	.irp register, rax, rdi, rsi, rdx, rcx, r8, r9, r11
	push %\register
	.cfi_adjust_cfa_offset 8
	.endr
	sub $136, %rsp
	.cfi_adjust_cfa_offset 136
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	movups %xmm\n, 16 * \n(%rsp)
	.endr
	call catch_up_now
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	movups 16 * \n(%rsp), %xmm\n
	.endr
	add $136, %rsp
	.cfi_adjust_cfa_offset -136
	.irp register, r11, r9, r8, rcx, rdx, rsi, rdi, rax
	pop %\register
	.cfi_adjust_cfa_offset -8
	.endr
	jmp *ENTRY_REAL(%r11)
	.endm

#elif defined(__aarch64__)
#define LANDING_PAD hint 34 /* bti c */

	.macro thunk number
	LANDING_PAD
	adrp x9, entries + \number * ENTRY_SIZE
	add x9, x9, :lo12:entries + \number * ENTRY_SIZE
	ldr x16, [x9, ENTRY_STUB]
	br x16
	.endm

	.macro to_wrapper
	LANDING_PAD
	adrp x10, :gottprel:this_thread
	ldr x10, [x10, :gottprel_lo12:this_thread]
	mrs x11, tpidr_el0
	str x9, [x11, x10]
	ldr x16, [x9, ENTRY_WRAPPER]
	br x16
	.endm

	.macro each_argument move
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
	\move x\n, [sp, 8 * \n]
	.endr
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	\move q\n, [sp, 96 + 16 * \n]
	.endr
	\move x30, [sp, 80]
	.endm

	.macro to_real
	LANDING_PAD
	adrp x10, the_process
	ldr x10, [x10, :lo12:the_process]
	ldr x10, [x10]
	cbz x10, 2f
	ldar x10, [x10]
	adrp x11, changes_told
	add x11, x11, :lo12:changes_told
	ldar x11, [x11]
	cmp x10, x11
	b.ne 2f
1:	ldr x16, [x9, ENTRY_REAL]
	br x16
2:	sub sp, sp, 224
	.cfi_adjust_cfa_offset 224
	each_argument str
	.cfi_rel_offset x30, 80
	bl catch_up_now
	each_argument ldr
	add sp, sp, 224
	b 1b
	.endm

#elif defined(__powerpc64__) && _CALL_ELF == 2
	.abiversion 2

	/* r12 holds the address that was called. The caller restores r2, its TOC pointer. */
	.macro thunk number
0:	addis 2, 12, .TOC. - 0b@ha
	addi 2, 2, .TOC. - 0b@l
	addis 11, 2, entries + \number * ENTRY_SIZE@toc@ha
	addi 11, 11, entries + \number * ENTRY_SIZE@toc@l
	go_to ENTRY_STUB
	.endm

	.macro go_to field
	ld 12, \field(11)
	mtctr 12
	bctr
	.endm

	.macro to_wrapper
	addis 12, 2, this_thread@got@tprel@ha
	ld 12, this_thread@got@tprel@l(12)
	stdx 11, 12, this_thread@tls
	go_to ENTRY_WRAPPER
	.endm

	.macro each_argument move, move_float
	.irp n, 0, 3, 4, 5, 6, 7, 8, 9, 10, 11
	\move \n, 32 + 8 * \n(1)
	.endr
	.irp n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13
	\move_float \n, 120 + 8 * \n(1)
	.endr
	.endm

	.macro to_real
	addis 12, 2, the_process@toc@ha
	ld 12, the_process@toc@l(12)
	ld 12, 0(12)
	cmpdi 12, 0
	beq 2f
	ld 0, 0(12)
	lwsync
	addis 12, 2, changes_told@toc@ha
	ld 12, changes_told@toc@l(12)
	lwsync
	cmpd 0, 12
	bne 2f
1:	go_to ENTRY_REAL
2:	mflr 0
	stdu 1, -240(1)
	.cfi_adjust_cfa_offset 240
	each_argument std, stfd
	.cfi_rel_offset lr, 32
	bl catch_up_now
	nop
	each_argument ld, lfd
	addi 1, 1, 240
	mtlr 0
	b 1b
	.endm
#endif

	.text
	begin thunks
	.set number, 0
	.rept MAX_ENTRIES
	thunk number
	.balign THUNK_SIZE
	.set number, number + 1
	.endr
	end thunks

	begin wrapper_stub
	to_wrapper
	end wrapper_stub

	begin catch_up_stub
	to_real
	end catch_up_stub

	.section .note.GNU-stack, "", %progbits

// The first instructions of a program that needs ARMv7's NEON. The C library's own start would be illegal on a core
// without it, such as a Raspberry Pi Zero's, so this looks through the auxiliary vector first, in ARMv6's instructions.
#ifdef __arm__
__asm__(
    ".pushsection .text.check_neon_then_start, \"ax\"\n"
    ".arm\n"
    ".globl check_neon_then_start\n"
    ".type check_neon_then_start, %function\n"
    "check_neon_then_start:\n"
    "  ldr r1, [sp]\n"  // skip the arguments
    "  add r2, sp, r1, lsl #2\n"
    "  add r2, r2, #8\n"
    "1:ldr r1, [r2], #4\n"  // skip the environment
    "  cmp r1, #0\n"
    "  bne 1b\n"
    "2:ldm r2!, {r1, r3}\n"
    "  cmp r1, #16\n"  // AT_HWCAP
    "  bne 2b\n"
    "  tst r3, #4096\n"  // HWCAP_NEON
    "  ldrne pc, 3f\n"
    "  mov r0, #2\n"
    "  adr r1, 4f\n"
    "  adr r2, 5f\n"
    "  sub r2, r2, r1\n"
    "  mov r7, #4\n"  // write
    "  svc #0\n"
    "  mov r0, #3\n"
    "  mov r7, #1\n"  // exit
    "  svc #0\n"
    "3:.word _start\n"
    "4:.ascii \"This program needs the neon instructions, which this core lacks. Build it for this core.\\n\"\n"
    "5:.balign 4\n"
    ".popsection");
#endif

// Lua yields with a long jump. The processor predicts returns from a stack of its own, which that jump leaves out of
// step. So every return after it is mispredicted, from lua_resume down to the worker's loop.
//
// Here a yield marks the coroutine and returns. The patch points see the mark, and return as well, up to lua_resume.
// They leave the coroutine just as the jump would. If another C function is in the way, such as pcall, luaD_call makes
// the long jump after all.
#include "vm/yield.h"

#include "vm/internals.h"

int skynet_vm_yield(lua_State *L, int values, lua_KFunction resumed) {
	CallInfo *frame = L->ci;
	ASSERT(yieldable(L) && !isLua(frame) && L->status == LUA_OK);
	frame->u2.nyield = values;
	frame->u.c.k = resumed;
	frame->u.c.ctx = 0;
	L->status = STATUS_YIELDING;
	return 0;
}

int skynet_vm_call_last(lua_State *L, int arguments, lua_KFunction after) {
	ASSERT(yieldable(L) && L->ci->previous == &L->base_ci);
	L->ci->u.c.k = after;
	L->ci->u.c.ctx = 0;
	CallInfo *callee = luaD_precall(L, L->top.p - arguments - 1, 0);
	if (callee != NULL) {
		callee->callstatus = CIST_FRESH;
		luaV_execute(L, callee);
	}
	return luai_isyielding(L) ? 0 : after(L, LUA_OK, 0);
}

/* SPDX-License-Identifier: GPL-2.0-only */
/* The module's tracepoints. docs/module.md says when each fires. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM mrwatch

#if !defined(MRW_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define MRW_TRACE_H

#include <linux/tracepoint.h>

#include "context.h"

/* clang-format off */
TRACE_EVENT(mrwatch_watch,
	    TP_PROTO(const struct mrw_context *ctx, const struct mrwatch_watch *req, int err),
	    TP_ARGS(ctx, req, err),
	    TP_STRUCT__entry(__field(u64, context)
			     __field(u64, id)
			     __field(u64, addr)
			     __field(u64, length)
			     __field(u32, flags)
			     __field(int, err)),
	    TP_fast_assign(__entry->context = ctx->number;
			   __entry->id = err ? 0 : req->id;
			   __entry->addr = req->addr;
			   __entry->length = req->length;
			   __entry->flags = req->flags;
			   __entry->err = err;),
	    TP_printk("context=%llu id=%#llx addr=%#llx length=%llu flags=%#x err=%d",
		      __entry->context, __entry->id, __entry->addr, __entry->length,
		      __entry->flags, __entry->err));

DECLARE_EVENT_CLASS(mrwatch_state,
		    TP_PROTO(const struct mrw_context *ctx, const struct mrw_watch *watch),
		    TP_ARGS(ctx, watch),
		    TP_STRUCT__entry(__field(u64, context)
				     __field(u64, id)
				     __field(u64, addr)
				     __field(u64, length)
				     __field(u8, state)),
		    TP_fast_assign(__entry->context = ctx->number;
				   __entry->id = watch->id;
				   __entry->addr = watch->addr;
				   __entry->length = watch->length;
				   __entry->state = watch->state;),
		    TP_printk("context=%llu id=%#llx addr=%#llx length=%llu state=%s",
			      __entry->context, __entry->id, __entry->addr, __entry->length,
			      __print_symbolic(__entry->state, { MRW_VALID, "valid" },
					       { MRW_SUSPECT, "suspect" }, { MRW_DEAD, "dead" })));

TRACE_DEFINE_ENUM(MRW_VALID);
TRACE_DEFINE_ENUM(MRW_SUSPECT);
TRACE_DEFINE_ENUM(MRW_DEAD);

DEFINE_EVENT(mrwatch_state, mrwatch_revoke,
	     TP_PROTO(const struct mrw_context *ctx, const struct mrw_watch *watch),
	     TP_ARGS(ctx, watch));

DEFINE_EVENT(mrwatch_state, mrwatch_unwatch,
	     TP_PROTO(const struct mrw_context *ctx, const struct mrw_watch *watch),
	     TP_ARGS(ctx, watch));

TRACE_DEFINE_ENUM(MMU_NOTIFY_UNMAP);
TRACE_DEFINE_ENUM(MMU_NOTIFY_CLEAR);
TRACE_DEFINE_ENUM(MMU_NOTIFY_PROTECTION_VMA);

TRACE_EVENT(mrwatch_invalidate,
	    TP_PROTO(const struct mrw_context *ctx, const struct mmu_notifier_range *range),
	    TP_ARGS(ctx, range),
	    TP_STRUCT__entry(__field(u64, context)
			     __field(unsigned long, start)
			     __field(unsigned long, end)
			     __field(int, event)),
	    TP_fast_assign(__entry->context = ctx->number;
			   __entry->start = range->start;
			   __entry->end = range->end;
			   __entry->event = range->event;),
	    TP_printk("context=%llu start=%#lx end=%#lx event=%s",
		      __entry->context, __entry->start, __entry->end,
		      __print_symbolic(__entry->event, { MMU_NOTIFY_UNMAP, "unmap" },
				       { MMU_NOTIFY_CLEAR, "clear" },
				       { MMU_NOTIFY_PROTECTION_VMA, "protection" })));

TRACE_EVENT(mrwatch_revalidate,
	    TP_PROTO(const struct mrw_context *ctx, const struct mrwatch_revalidate *req, int err),
	    TP_ARGS(ctx, req, err),
	    TP_STRUCT__entry(__field(u64, context)
			     __field(u64, id)
			     __field(u32, flags)
			     __field(int, err)),
	    TP_fast_assign(__entry->context = ctx->number;
			   __entry->id = req->id;
			   __entry->flags = req->flags;
			   __entry->err = err;),
	    TP_printk("context=%llu id=%#llx flags=%#x err=%d",
		      __entry->context, __entry->id, __entry->flags, __entry->err));
/* clang-format on */

#endif /* MRW_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH core
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>

"""This is the lexicon of Chinese, in simplified and traditional characters."""

from itertools import product

from agentx.runtime.values.mentions.tokens import Language, meaning, numbered

_WEEKS = ("周", "週", "星期", "礼拜", "禮拜")
_SHIFTS = {"这": 0, "這": 0, "本": 0, "下": 1, "下下": 2, "上": -1, "上上": -2}
_DAYS = {day: at for at, days in enumerate(("一", "二", "三", "四", "五", "六", "日天")) for day in days}
_MONTHS = [*"一二三四五六七八九十", "十一", "十二"]

CHINESE = Language(
    numbered("number", "零/\u3007 一/幺 二/两/兩 三 四 五 六 七 八 九")
    | {f"{name}月{ending}": f"month={at}" for at, name in enumerate(_MONTHS, 1) for ending in ("", "份")}
    | {week + day: f"weekday={at}" for week in _WEEKS for day, at in _DAYS.items()}
    | {
        shift + measure + week + day: f"shift={by} unit=604800" + (f" weekday={_DAYS[day]}" if day else "")
        for shift, by in _SHIFTS.items()
        for measure, week in product(("", "个", "個"), _WEEKS)
        for day in ("", *_DAYS)
    }
    | {shift + measure + "月": f"shift={by} months=1" for shift, by in _SHIFTS.items() for measure in ("", "个", "個")}
    | meaning(
        {
            "scale=10": "十",
            "scale=100": "百",
            "scale=1000": "千",
            "scale=10000": "万, 萬",
            "scale=100000000": "亿, 億",
            "th": "号, 號, 日",
            "nth": "第",
            "month_mark": "月",
            "fraction=1/2": "半, 一半",
            "fraction=1/4": "刻",
            "fraction=1/4 unit=3600": "刻钟, 刻鐘",
            "and a fraction=1/2": "个半, 個半, 度半, 块半, 塊半",
            "minus": "负, 負, 零下",
            "money": "块, 塊, 元, 块钱, $, \u00a5",
            "cents=1/10": "毛, 角",
            "counted": "个, 個, 位, 人",
            "nights": "晚",
            "until": "到, 至",
            "other fraction=1/2 unit=3600": "度半小时, 度半个小时",
            "other": "百分之, 最晚, 晚一点, 晚点, 晚些, 一下, 一点儿, 一些",
            "unit=1": "秒, 秒钟, 秒鐘",
            "unit=60": "分, 分钟, 分鐘",
            "unit=3600": "小时, 小時, 个小时, 個小時, 钟头, 个钟头, 小时零, 个小时零",
            "unit=86400": "天",
            "unit=604800": "周, 週, 星期, 个星期, 個星期, 礼拜, 个礼拜",
            "months=1": "个月, 個月",
            "months=12": "年",
            "shift=0 months=12": "今年",
            "shift=1 months=12": "明年",
            "shift=-1 months=12": "去年",
            "shift=2 months=12": "后年, 後年",
            "shift=-2 months=12": "前年",
            "of": "的",
            "oclock_or_point": "点, 點",
            "oclock": "点钟, 點鐘, 点整, 点过, 點過, 时, 時",
            "short": "差",
            "daytime=0": "早上, 早晨, 上午, 凌晨, 清晨",
            "daytime=10": "中午",
            "daytime=12": "下午",
            "daytime=13": "傍晚",
            "daytime=17": "晚上, 夜里, 半夜, 深夜",
            "period=0": "am",
            "period=12": "pm",
            "named_hour=12": "正午",
            "named_hour=24": "午夜",
            "day=0": "今天, 今日",
            "day=0 daytime=0": "今早",
            "day=0 daytime=17": "今晚, 今夜",
            "day=1": "明天, 明日",
            "day=1 daytime=0": "明早",
            "day=1 daytime=17": "明晚",
            "day=2": "后天, 後天",
            "day=3": "大后天, 大後天",
            "day=-1": "昨天, 昨日",
            "day=-1 daytime=17": "昨晚",
            "day=-2": "前天",
            "day=-3": "大前天",
            "hence": "后, 後, 以后, 以後, 之后, 之後",
            "ago": "前, 以前, 之前",
            "edge_of=-1": "底",
            "months=1 edge_of=-1": "月底",
            "holiday=101": "元旦",
            "holiday=1001": "国庆节, 國慶節",
            "holiday=1224": "平安夜",
            "holiday=1225": "圣诞节, 聖誕節",
            "vague": "周末, 週末, 春节, 春節, 中秋节, 中秋節, 端午节, 清明节, 除夕, 农历, 農曆, 正月, 腊月, 臘月, 改天",
            "every": "每, 每个, 每個",
        }
    ),
    elides=True,
)
